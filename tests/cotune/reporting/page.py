"""Reads the HTML report."""

import html
import re
import shlex


def commands(page):
    lines = re.search(r'<pre id="commands">(.*?)</pre>', page, re.DOTALL)[1].splitlines()
    return [shlex.split(html.unescape(line)) for line in lines]
