"""The providers' formats: tool declarations out, calls in, results back."""
