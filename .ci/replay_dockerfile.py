"""Follow the Dockerfile's steps without Docker. A folder stands in for the image's WORKDIR.

    replay_dockerfile.py WORKDIR build    its COPY and RUN steps
    replay_dockerfile.py WORKDIR serve    its CMD and HEALTHCHECK, on the model in WORKDIR/out

This script's own Python stands in for the base image. ARG is left out on purpose, so that the
newest libraries are tested and not the pinned ones.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

ROOT = Path(__file__).parents[1]
MAX_MEGABYTES = 800
LINES = (ROOT / "Dockerfile").read_text().splitlines()
STEPS = [line.split(maxsplit=1) for line in LINES if line and not line.startswith("#")]
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def build(workdir: Path) -> None:
    workdir.mkdir(exist_ok=True)
    allowed = (ROOT / ".dockerignore").read_text().split()
    for instruction, rest in STEPS:
        if instruction == "FROM":
            assert rest == "python:{}.{}-slim".format(*sys.version_info), rest
        elif instruction == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert f"!{source}" in allowed, f".dockerignore hides {source}"
                if (ROOT / source).is_dir():
                    caches = shutil.ignore_patterns("__pycache__")
                    shutil.copytree(ROOT / source, workdir / target, ignore=caches)
                else:
                    shutil.copy(ROOT / source, workdir / target)
        elif instruction == "RUN":
            env = os.environ | {"PATH": PATH}
            subprocess.run(rest, shell=True, cwd=workdir, env=env, check=True)
        else:
            assert instruction in ("ARG", "WORKDIR", "USER", "EXPOSE", "HEALTHCHECK", "CMD")
    files = filter(Path.is_file, Path(sysconfig.get_path("purelib")).rglob("*"))
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(f"The installed files hold {megabytes:.0f} MB")
    assert megabytes < MAX_MEGABYTES


def serve(workdir: Path, scratch: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    # Only the address differs from the image's: a free port, on this machine alone.
    last = {
        name: rest.replace("8000", port).replace("0.0.0.0", "127.0.0.1") for name, rest in STEPS
    }
    user, group = map(int, last["USER"].split(":"))
    assert user and group, "The service must not run as root."
    Path(scratch).chmod(0o1777)
    env = {"PATH": PATH, "HOME": "/nonexistent", "TMPDIR": scratch, "ES_FEATURES_TOKEN": "sesame"}
    options = {"cwd": workdir, "env": env}
    if os.getuid() == 0:  # Only root can become another user.
        options |= {"user": user, "group": group, "extra_groups": []}
    check = json.loads(last["HEALTHCHECK"].partition("CMD ")[2])
    with subprocess.Popen(json.loads(last["CMD"]), **options) as server:
        try:
            deadline = time.monotonic() + 120
            while subprocess.run(check, capture_output=True, **options).returncode:
                assert server.poll() is None and time.monotonic() < deadline, "It did not start."
                time.sleep(0.5)
            request = Request(
                f"http://127.0.0.1:{port}/predict",
                b'{"texts": ["A waste of my time."]}',
                {"Content-Type": "application/json", "Authorization": "Bearer sesame"},
            )
            (answer,) = json.load(build_opener(ProxyHandler({})).open(request))
            print(answer)
            assert answer["label"] == "neg"
        finally:
            server.terminate()


if __name__ == "__main__":
    if sys.argv[2] == "build":
        build(Path(sys.argv[1]))
    else:
        with TemporaryDirectory() as temporary:
            serve(Path(sys.argv[1]), temporary)
