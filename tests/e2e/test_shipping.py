"""Each way of shipping lockbpf does the main job away from the checkout."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import LOCKBPF, ROOT, build, functions, most_blamed, need

BUILD = Path(LOCKBPF).parent


def make(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    named = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else BUILD
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={named}", *arguments],
                   check=True, env=environment)


def assert_does_the_main_job(program, directory):
    shop = build("../../docs/example/shop.c")
    done = subprocess.run([program, "-f", "json", "-o", "shop.lockbpf", "--", shop, "1"],
                          cwd=directory, capture_output=True, check=False)
    result = json.loads(done.stdout)
    assert done.returncode == 3
    assert result["locks"][0]["name"] == "cache.lock"
    assert functions(most_blamed(result)["holder"])[0] == "cache_refill"
    page = subprocess.run([program, "report", "-f", "html", "shop.lockbpf"], cwd=directory,
                          capture_output=True, check=False).stdout
    assert b"<script" in page and b"cache_refill" in page


def test_install_and_uninstall_honour_destdir_and_prefix(tmp_path):
    root = tmp_path / "staging area"
    make("install", f"DESTDIR={root}", "prefix=/opt/tools")
    assert (root / "opt/tools/share/man/man1/lockbpf.1").is_file()
    completion = root / "opt/tools/share/bash-completion/completions/lockbpf"
    assert "--overhead" in completion.read_text()
    assert_does_the_main_job(root / "opt/tools/bin/lockbpf", tmp_path)
    make("uninstall", f"DESTDIR={root}", "prefix=/opt/tools")
    assert [path for path in root.rglob("*") if path.is_file()] == []


def test_the_debian_package(tmp_path):
    need("dpkg-deb", "dpkg-shlibdeps")
    make("deb")
    package = max(BUILD.glob("lockbpf_*.deb"), key=os.path.getmtime)
    assert "libbpf" in subprocess.check_output(["dpkg-deb", "-f", package, "Depends"], text=True)
    subprocess.run(["dpkg-deb", "-x", package, tmp_path], check=True)
    assert_does_the_main_job(tmp_path / "usr/bin/lockbpf", tmp_path)


def test_the_static_binary(tmp_path):
    make("static")
    program = shutil.copy(BUILD / "lockbpf-static", tmp_path / "lockbpf")
    assert "INTERP" not in subprocess.check_output(["readelf", "-l", program], text=True)
    assert_does_the_main_job(program, tmp_path)
