"""Runs a shell script in a QEMU guest, on another kernel, and brings back the files it wrote."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import LOCKBPF, ROOT, need, skip

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp /out
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup /sys/fs/cgroup
cd /out && sh /script
stty -F /dev/ttyS1 raw
tar -cz . > /dev/ttyS1
poweroff -f
"""


def install(program, root):
    """Copies a program into /bin, and the libraries that it needs to where it looks for them."""
    shutil.copy(program, root / "bin")
    needed = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    for library in re.findall(r"\s(/\S+) \(0x", needed):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def run(series, script, programs, directory):
    """Returns the directory of the script's files. The guest has no network and no disk."""
    need("qemu-system-x86_64", "busybox", "cpio")
    fetched = subprocess.run([ROOT / "scripts" / "fetch-kernel", series,
                              Path(LOCKBPF).parent / "kernels"],
                             capture_output=True, text=True, check=False)
    if fetched.returncode:
        skip(fetched.stderr.strip())

    root = directory / "root"
    (root / "bin").mkdir(parents=True)
    for program in (shutil.which("busybox"), LOCKBPF, *programs):
        install(program, root)
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc > ../initrd", shell=True, cwd=root, check=True)

    # With a thread for each CPU, QEMU 7.2 can freeze a kernel that is switching a tracepoint on.
    subprocess.run(["timeout", "300", "qemu-system-x86_64", "-accel", "tcg,thread=single",
                    "-smp", "2", "-m", "1024", "-nodefaults", "-display", "none", "-no-reboot",
                    "-serial", "file:console", "-serial", "file:out.tgz",
                    "-kernel", fetched.stdout.strip(), "-initrd", "initrd",
                    "-append", "console=ttyS0 panic=-1 preempt=full"], cwd=directory, check=False)
    assert (directory / "out.tgz").stat().st_size, (directory / "console").read_text()[-3000:]
    with tarfile.open(directory / "out.tgz") as files:
        files.extractall(directory / "out")
    return directory / "out"
