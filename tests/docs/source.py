"""What the source says of settings, events and error codes, for comparing with the reference pages."""

import ast
import re
from functools import cache
from importlib import import_module

from tests.support.fleets import ROOT
from turnwheel.settings import Settings
from turnwheel_worker.core.turn.decide import DECLINED
from turnwheel_worker.outbound.providers import Fault

PYTHON = [path for folder in ("shared", "workers") for path in (ROOT / folder).rglob("*.py")]
LUA = {
    path.name: path.read_text() for folder in ("shared", "workers") for path in (ROOT / folder).rglob("*.lua")
}


def in_lua(pattern):
    return set(re.findall(pattern, "\n".join(LUA.values())))


def setting_fields():
    """Each field of every settings class, by its variable."""
    for path in PYTHON:
        if "(Settings):" in path.read_text():
            import_module(".".join(path.relative_to(ROOT).with_suffix("").parts[1:]))
    classes = [Settings, *Settings.__subclasses__()]
    return {f"TURNWHEEL_{field.name.upper()}": field for each in classes for field in each.variables()}


def variables_named():
    # The demo passes its own to the workers that it starts.
    texts = (path.read_text() for path in PYTHON if "demo" not in path.relative_to(ROOT).parts)
    return {name for text in texts for name in re.findall(r"TURNWHEEL_[A-Z_]*[A-Z]\b", text)}


def error_codes():
    refused_decisions = set(re.findall(r"return \{'(\w+)', ", LUA["decide.lua"] + LUA["reconcile.lua"]))
    return values_of("code") | set(Fault) | in_lua(r"\bcode = '(\w+)'") | refused_decisions | {DECLINED}


def stop_reasons():
    in_python = values_of("stop_reason", within="turn") | values_of("limit", within="turn")
    limits = re.findall(
        r'return "(max_\w+)"', (ROOT / "workers/turnwheel_worker/core/turn/rules.py").read_text()
    )
    return in_python | set(limits) | in_lua(r"stop_reason = '(\w+)'")


def values_of(name, within=None):
    """Every word that is passed as, assigned to or keyed by `name`."""
    nodes = [node for path in PYTHON if within in (None, path.parent.name) for node in _nodes(path)]
    positions = dict(_positions(nodes, name))
    given = []
    for node in nodes:
        match node:
            case (
                ast.keyword(arg=target, value=value) | ast.Assign(targets=[ast.Name(id=target)], value=value)
            ):
                given += [value] if target == name else []
            case ast.Call(func=ast.Name(id=callee) | ast.Attribute(attr=callee)) if callee in positions:
                given += node.args[positions[callee] :][:1]
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                given += [value for key, value in pairs if getattr(key, "value", None) == name]
    return {word for node in given for word in _words(node)}


@cache
def _nodes(path):
    return list(ast.walk(ast.parse(path.read_text())))


def _positions(nodes, name):
    """Where each function and class takes the parameter `name`."""
    for node in nodes:
        functions = [node] if isinstance(node, ast.FunctionDef) and node.name != "__init__" else []
        if isinstance(node, ast.ClassDef):
            functions = [each for each in node.body if getattr(each, "name", "") == "__init__"]
        for function in functions:
            parameters = [each.arg for each in function.args.args if each.arg != "self"]
            if name in parameters:
                yield node.name, parameters.index(name)


def _words(node):
    match node:
        case ast.IfExp():
            yield from (*_words(node.body), *_words(node.orelse))
        case ast.Name(id=name) if name.isupper():
            for each in (each for path in PYTHON for each in _nodes(path)[0].body):
                if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == name:
                    yield from _words(each.value)
        case ast.Constant(value=str(text)) if re.fullmatch(r"[a-z_]+", text):
            yield text
