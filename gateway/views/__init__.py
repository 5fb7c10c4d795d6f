"""What the console and the command line both show, as records that `--json` can print."""
