"""Amaranth's Verilog, made fit for people and for four-state simulators. The logic is unchanged."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

_MODULE = re.compile(r"^module (\\\S+ |\w+)\((.*?)\);\n(.*?)^endmodule\n", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r"\\\S+ |(?<![\w'$.])[A-Za-z_][\w$]*")
_DECLARATION = re.compile(r"^  (?:reg|wire) (?:signed )?(?:\[\S+\] )?(\\\S+ |\w+)", re.MULTILINE)
_INSTANCE = re.compile(r"^  (\\\S+ |\w+) (\\\S+ |\w+) \(\n((?:    \..*\n)*)  \);\n", re.MULTILINE)
_CONNECTION = re.compile(r"^    \.(\\\S+ |\w+)\((.*)\)(,?)$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^ +(?:assign )?(\\\S+ |\w+)(?:\[\S*\])? <?= (.*)$")
_CONDITION = re.compile(r"\b(?:if|casez) \((.*)\)")
_MEMORY = re.compile(r"^  reg (?:\[\S+\] )?(\w+) \[(\d+):0\];\n", re.MULTILINE)
_BARE_TEMPORARY = re.compile(r"^  (?:reg|wire) (?:\[\S+\] )?(\\\$\d+ );\n", re.MULTILINE)
_BARE_BLOCK = re.compile(r"^  always @\*\n(    .*;\n)", re.MULTILINE)
_READ_PORT = re.compile(r"^ +(\w+) <= (\w+)\[", re.MULTILINE)
_TRIGGER = re.compile(r"\\\$auto\$verilog_backend\S+ ")
_ATTRIBUTE = re.compile(r"^ *\(\* (?:init|enum_\w+|generator|top) .*\*\)\n", re.MULTILINE)
# Temporaries of Yosys, and what Amaranth calls a signal that a helper function made.
_ANONYMOUS = re.compile(
    r"\\\$(?:\d+|auto\S+) |_\d+_|\\?(?:\$signal|\$like|port|stage|wire)(?:\$\d+)* ?"
)
_WAKE = "evaluate_at_start"


def readable(verilog: str) -> str:
    """Plain identifiers, each temporary named after what it feeds, and memories that start as 0."""
    verilog = _TRIGGER.sub(_WAKE, _ATTRIBUTE.sub("", verilog))
    modules = [
        (name, ports, _without_unused(body)) for name, ports, body in _MODULE.findall(verilog)
    ]
    module_names = _unique({name: _plain(name) for name, _, _ in modules})
    signals = {name: _signal_names(body) for name, _, body in modules}
    texts = [_module(name, ports, body, module_names, signals) for name, ports, body in modules]
    return "\n".join(texts)


def _without_unused(body: str) -> str:
    """Less the temporaries that are only declared."""
    mentions = Counter(_NAME.findall(body))
    return _BARE_TEMPORARY.sub(lambda it: it[0] if mentions[it[1]] > 1 else "", body)


def _plain(name: str) -> str:
    name = re.sub(r"\bU\$", "block", name).replace("$like", "copy")
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    # A bare word is escaped only because it is a keyword.
    return f"{plain}_" if name == f"\\{plain} " else plain


def _unique(wanted: dict[str, str]) -> dict[str, str]:
    """Names that were plain already come first, so they keep themselves."""
    names, taken = {}, set()
    counts: dict[str, int] = defaultdict(int)
    for old in sorted(wanted, key=lambda it: wanted[it] != it):
        new = wanted[old]
        while new in taken:
            counts[wanted[old]] += 1
            new = f"{wanted[old]}{counts[wanted[old]] + 1}"
        names[old] = new
        taken.add(new)
    return names


def _signal_names(body: str) -> dict[str, str]:
    declared = _DECLARATION.findall(body) + [name for _, name, _ in _INSTANCE.findall(body)]
    users = _first_users(body)
    wanted = {}
    for name in dict.fromkeys(declared):
        owner, seen = name, set()
        while _ANONYMOUS.fullmatch(owner) and owner in users and owner not in seen:
            seen.add(owner)
            owner = users[owner]
        if not _ANONYMOUS.fullmatch(name):
            wanted[name] = _plain(name)
        else:
            prefix = "local" if _ANONYMOUS.fullmatch(owner) else _plain(owner).rstrip("_")
            wanted[name] = f"{prefix}_{'stage' if 'stage' in name else 'term'}"
    return _unique(wanted)


def _first_users(body: str) -> dict[str, str]:
    """For each signal, the first that is computed from it or under its condition."""
    users: dict[str, str] = {}

    def note(names: Iterable[str], user: str) -> None:
        for name in names:
            if name != user:
                users.setdefault(name, user)

    conditions: list[str] = []
    for line in body.splitlines():
        if condition := _CONDITION.search(line):
            conditions += _NAME.findall(condition[1])
        elif (assignment := _ASSIGNMENT.match(line)) and not _DECLARATION.match(line):
            note([*conditions, *_NAME.findall(assignment[2])], assignment[1])
            conditions = []
    for _, instance, connections in _INSTANCE.findall(body):
        for _, value, _ in _CONNECTION.findall(connections):
            note(_NAME.findall(value), instance)
    return users


def _module(
    name: str, ports: str, body: str, modules: dict[str, str], signals: dict[str, dict[str, str]]
) -> str:
    def renamed(text: str) -> str:
        return _NAME.sub(lambda it: signals[name].get(it[0], it[0]), text)

    def instance(match: re.Match[str]) -> str:
        kind, label, connections = match.groups()
        pins = signals.get(kind, {})
        lines = [
            f"    .{pins.get(pin, pin)}({renamed(value)}){comma}\n"
            for pin, value, comma in _CONNECTION.findall(connections)
        ]
        return f"  {modules.get(kind, kind)} {renamed(label)} (\n{''.join(lines)}  );\n"

    parts, position = [], 0
    for match in _INSTANCE.finditer(body):
        parts += [renamed(body[position : match.start()]), instance(match)]
        position = match.end()
    text = _start_values("".join([*parts, renamed(body[position:])]))
    listed = ",\n".join(f"  {it.strip()}" for it in renamed(ports).split(","))
    return f"module {modules[name]}(\n{listed}\n);\n{text}endmodule\n"


def _start_values(body: str) -> str:
    """A four-state simulator needs what an FPGA does by itself.

    Else unwritten memory, though masked or multiplied by 0, would make results unknown, and a
    combinational block would not run until one of its inputs changed.
    """
    lines = [
        f"for (cleared_word = 0; cleared_word <= {last}; cleared_word = cleared_word + 1) "
        f"{name}[cleared_word] = 0;"
        for name, last in _MEMORY.findall(body)
        if f"    {name}[0] = " not in body
    ]
    memories = dict(_MEMORY.findall(body))
    lines += [f"{port} = 0;" for port, source in _READ_PORT.findall(body) if source in memories]
    start = ""
    if lines:
        loops = "".join(f"    {line}\n" for line in lines)
        start = (
            f"`ifndef SYNTHESIS\n  integer cleared_word;\n  initial begin\n{loops}  end\n`endif\n"
        )
    body = body.replace(f"  reg {_WAKE} = 0;\n", "")
    body = _BARE_BLOCK.sub(rf"  always @* begin\n    if ({_WAKE}) begin end\n\1  end\n", body)
    wake = f"  reg {_WAKE};\n  initial {_WAKE} = 0;\n" if _WAKE in body else ""
    return wake + body + start
