"""Writes the originals: short manual pages for made-up programs, in five layouts."""

import json
import re
from pathlib import Path
from typing import Any

# Each program, what it does, and what it works on.
PROGRAMS = """\
alder: backs up folders: snapshot
basil: resizes photos: image
cedar: rotates log files: log
dahlia: sends invoices: invoice
elm: checks broken links: link
fern: plans rotas: shift
gorse: merges calendars: event
hazel: signs releases: release
iris: converts subtitles: caption
juniper: tracks parcels: parcel
kelp: compares tables: table
larch: prints labels: label
maple: records meetings: recording
nettle: filters spam: message
olive: counts stock: item
poppy: books rooms: booking
quince: cleans caches: cache
rowan: draws charts: chart
sage: translates menus: menu
thyme: times builds: build
umber: mixes colours: palette
violet: tags music: track
willow: watches disks: disk
yarrow: scans receipts: receipt
zinnia: grades quizzes: quiz
acorn: seeds databases: record
birch: renews licences: licence
clover: samples surveys: answer
daisy: sorts tickets: ticket
ebony: locks secrets: key
flax: indexes notes: note
ginger: scales recipes: recipe"""

LAYOUTS = {
    "install": """\
# Installing {Name}

{Name} {does}, and needs **no account**.

## Requirements

- A recent Linux
- Room for each {thing}

## Steps

```sh
{name} setup
```

The source is at <https://{name}.example/src>.
""",
    "usage": """\
# Using {Name}

Read [the overview](https://{name}.example/about) first.

## Your first {thing}

1. Open a terminal
2. Add one {thing}
3. Check the result

## Limits

It takes **one {thing}** at a time.
""",
    "settings": """\
# {Name} settings

One file sets how {Name} {does}.

## An example

```yaml
{thing}_limit: 20
```

## Where it looks

- The current folder
- Your home folder

See [all keys](https://{name}.example/keys) for the rest.
""",
    "trouble": """\
# When {Name} fails

## A {thing} is missing

1. Stop the program
2. Look in the trash
3. Start it again

## Getting help

Ask at <https://{name}.example/help> and **never send** a real {thing}.
""",
    "changes": """\
# What is new in {Name}

## Version 2

- It {does} faster
- Each {thing} has a date
- Errors are shorter

## Upgrading

Follow [the guide](https://{name}.example/v2), or run this.

```sh
{name} upgrade
```
""",
}


def prepare(folder: Path, seed: int, data: Path | None) -> dict[str, Any]:
    config = (folder / "golden.yaml").read_text().replace("seed: 0", f"seed: {seed}")
    if data is None:
        (folder / "originals").mkdir()
        for name, text in originals().items():
            (folder / "originals" / name).write_text(text)
    elif any(data.rglob("*.md")):
        named = f"originals: {json.dumps(str(data.resolve()))}"
        config = re.sub(r"(?m)^originals: .*", lambda _: named, config)
    else:
        raise ValueError(f"{data} holds no .md file. --data names a folder of clean ones")
    (folder / "golden.yaml").write_text(config)
    return {}


def originals() -> dict[str, str]:
    programs = [line.split(": ") for line in PROGRAMS.splitlines()]
    return {
        f"{name}-{page}.md": layout.format(name=name, Name=name.title(), does=does, thing=thing)
        for name, does, thing in programs
        for page, layout in LAYOUTS.items()
    }
