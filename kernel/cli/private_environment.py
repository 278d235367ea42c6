"""The steps of private-environment.ts that need Python. Descriptor 3 is the file or folder to lock.

private_environment.py lock shared|exclusive|wait
private_environment.py check MODULES REQUIREMENT...
private_environment.py install FOLDER REQUIREMENT...
"""

import base64
import csv
import errno
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys

LOCK = 3
BUSY = 75


def lock(mode):
    """The lock belongs to the open file, so the caller still has it when this program has ended."""
    operation = {"shared": fcntl.LOCK_SH, "exclusive": fcntl.LOCK_EX | fcntl.LOCK_NB, "wait": fcntl.LOCK_EX}[mode]
    try:
        fcntl.flock(LOCK, operation)
    except BlockingIOError:
        sys.exit(BUSY)
    except OSError as error:
        # Some clusters' file systems have no locks. There, a clash is repaired on the next use.
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
            raise


def needed_distributions(requirements):
    """Those that the requirements name, and all that they depend on."""
    from importlib import metadata

    from pip._vendor.packaging.requirements import Requirement

    pending, seen = [Requirement(text) for text in requirements], set()
    while pending:
        wanted = pending.pop()
        try:
            found = metadata.distribution(wanted.name)
        except metadata.PackageNotFoundError:
            sys.exit(f"{wanted.name} is missing")
        if not wanted.specifier.contains(found.version, prereleases=True):
            sys.exit(f"it has {wanted.name} {found.version}, and needs {wanted.specifier}")
        for extra in {"", *wanted.extras}:
            if (wanted.name, extra) in seen:
                continue
            seen.add((wanted.name, extra))
            needs = map(Requirement, found.requires or [])
            pending += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
            if not extra:
                yield found


def recorded_files(distribution):
    # Since Python 3.12, `files` leaves out those that are missing. pip writes this list last.
    record = distribution.read_text("RECORD")
    if not record:
        sys.exit(f"{distribution.metadata['Name']} is half installed")
    for name, digest, size in filter(None, csv.reader(record.splitlines())):
        if digest and size and not name.endswith(".pyc"):
            yield name, distribution.locate_file(name), digest, int(size)


def has_digest(path, recorded):
    algorithm, expected = recorded.split("=", 1)
    digest = hashlib.new(algorithm)
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=") == expected


def check(modules, *requirements):
    """Runs in the environment. If that is unfit, the last line of standard error says why."""
    files = [file for distribution in needed_distributions(requirements) for file in recorded_files(distribution)]
    for name, path, _, size in files:
        if not os.path.exists(path):
            sys.exit(f"{name} is missing")
        # Nothing makes a wheel's record true of binaries that were stripped or signed afterwards.
        if os.path.getsize(path) < (size if name.endswith(".py") else min(size, 1)):
            sys.exit(f"{name} is cut short")
    imports = [sys.executable, "-I", "-c", f"import {modules}"]
    if subprocess.run(imports, stderr=subprocess.DEVNULL, check=False).returncode == 0:
        return
    # If every file is as it was installed, the trouble is the machine's, such as a full disk or LD_LIBRARY_PATH.
    for name, path, digest, _ in files:
        if not has_digest(path, digest):
            sys.exit(f"{name} is damaged")


def install(folder, *requirements):
    """Leaves nothing if it fails. Each step inherits the lock, since it may outlive a caller that is killed."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    python = os.path.join(folder, "bin", "python")
    # Downloads can be larger than a /tmp that is in memory, and a pip that is killed would leave them there.
    downloads = os.path.join(folder, "downloads")
    elsewhere = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")
    env = {name: value for name, value in os.environ.items() if name not in elsewhere}

    def run(interpreter, *args, **options):
        command = [interpreter, "-I", "-m", *args]
        subprocess.run(command, check=True, env={**env, "TMPDIR": downloads}, pass_fds=[LOCK], **options)

    try:
        os.makedirs(downloads)
        # venv would hide ensurepip's reason for failing. Both answer Ctrl-C with a traceback.
        quietly = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        run(sys.executable, "venv", "--without-pip", folder, **quietly)
        run(python, "ensurepip", "--default-pip", **quietly)
        run(python, "pip", "install", "--no-user", "--no-compile", "--disable-pip-version-check", *requirements)
        shutil.rmtree(downloads)
    except (OSError, subprocess.CalledProcessError, KeyboardInterrupt) as error:
        shutil.rmtree(folder, ignore_errors=True)
        sys.exit(str(error) if isinstance(error, OSError) else getattr(error, "output", None) or 1)


if __name__ == "__main__":
    try:
        {"lock": lock, "check": check, "install": install}[sys.argv[1]](*sys.argv[2:])
    except KeyboardInterrupt:
        # Dying of the signal tells the caller that there is no verdict.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
