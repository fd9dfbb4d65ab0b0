"""The files that put this package on a board."""

import io
import zipfile
from pathlib import Path

ZIPAPP_NAME = "cotune-agent.pyz"
UNIT_NAME = "cotune-agent.service"

SYSTEMD_UNIT = f"""\
[Unit]
Description=cotune agent: loads and runs builds on the FPGA
After=network.target

[Service]
# Holds COTUNE_TOKEN=..., and optionally COTUNE_AGENT_OPTIONS=...; readable by root alone.
EnvironmentFile=/etc/cotune-agent.env
# PYNQ 3.1 leaves a file in the working directory.
WorkingDirectory=/opt/cotune
# A login shell, because PYNQ images set up their Python and XRT in /etc/profile.d.
ExecStart=/bin/bash -lc 'exec python3 /opt/cotune/{ZIPAPP_NAME} $$COTUNE_AGENT_OPTIONS'
Restart=on-failure
RestartPreventExitStatus=2

[Install]
WantedBy=multi-user.target
"""

_MAIN = "from cotune_host.command_line import main\n\nmain()\n"


def zipapp() -> bytes:
    """Runs as the agent, and on `sys.path` provides `cotune_host`. Its bytes are reproducible."""
    package = Path(__file__).parent
    members = {"__main__.py": _MAIN.encode()}
    for source in sorted(package.rglob("*.py")):
        members[source.relative_to(package.parent).as_posix()] = source.read_bytes()
    file = io.BytesIO()
    file.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return file.getvalue()
