"""`python -m dsh_host`."""

from dsh_host.cli import main

if __name__ == "__main__":
    main(prog_name="dsh-host")
