"""Disks that really fill up."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def small_disk(path, megabytes):
    """A filesystem of its own at `path`. A test is skipped where it has no right to mount one."""
    path.mkdir(exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a full disk needs the right to mount a tmpfs")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def filled(path):
    """A process that takes every byte as soon as it comes free."""
    greedy = 'cat /dev/zero >> "$0" 2> /dev/null'
    subprocess.run(["sh", "-c", greedy, path])
    again = ["sh", "-c", f"while :; do {greedy}; sleep 0.02; done", path]
    filler = subprocess.Popen(again, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(filler.pid, signal.SIGKILL)
        filler.wait()
        path.unlink()
