"""For plugin authors: the conformance suite, and a throwaway host for tests of your own."""

lazy from dsh_host.testing.conformance.report import ConformanceError, Finding, Report
lazy from dsh_host.testing.conformance.suite import acheck_plugin, check_plugin
lazy from dsh_host.testing.recorder import HookCall, HookRecorder
lazy from dsh_host.testing.rig import Rig, open_rig
lazy from dsh_host.testing.scripted import PlayedStep, ScriptedApprover, play
lazy from dsh_host.testing.stores import check_store
lazy from dsh_host.testing.virtual_time import run

__all__ = [
    "ConformanceError",
    "Finding",
    "HookCall",
    "HookRecorder",
    "PlayedStep",
    "Report",
    "Rig",
    "ScriptedApprover",
    "acheck_plugin",
    "check_plugin",
    "check_store",
    "open_rig",
    "play",
    "run",
]
