"""`python -m stoker` is the same as the `stoker` command."""

from stoker._command import main

main()
