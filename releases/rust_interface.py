"""Writes a Rust program that uses every public item of the crates, from rustdoc's JSON.

It compiles for as long as programs written against that release do, so an item may move behind a
re-export or an alias, but not go away or change its type.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

CRATES = ["bilevel", "bilevel_meta", "bilevel_net", "bilevel_cli"]
# Programs cannot name these.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}
# Other crates' items are at the top of their crate, or of a module of std, but for these.
NESTED = {"AtomicBool": "std::sync::atomic", "DeserializeOwned": "serde::de"}
HEAD = "// Written by releases/rust_interface.py. It is only compiled, and must never be edited.\n"

Json = Any


def joined(parts: Iterable[str], brackets: str = "") -> str:
    text = ", ".join(parts)
    return f"{brackets[0]}{text}{brackets[1]}" if text and brackets else text


def split(tagged: Json) -> tuple[str, Json]:
    return (tagged, None) if isinstance(tagged, str) else next(iter(tagged.items()))


class Crate:
    def __init__(self, file: Path, public: dict[str, str]) -> None:
        """`public` has the path that programs use for each one that items are defined at."""
        self.json, self.public, self.own_type = json.loads(file.read_text()), public, "Self"
        root = self.item(self.json["root"])
        self.items = list(self.walk(root, root["name"]))
        for path, item in self.items:
            public.setdefault("::".join(self.json["paths"][str(item["id"])]["path"]), path)

    def item(self, number: int) -> Json:
        return self.json["index"][str(number)]

    def walk(self, module: Json, prefix: str) -> Iterator[tuple[str, Json]]:
        for item in map(self.item, module["inner"]["module"]["items"]):
            kind, inner = split(item["inner"])
            path = f"{prefix}::{inner['name'] if kind == 'use' else item['name']}"
            item = self.item(inner["id"]) if kind == "use" else item
            yield from self.walk(item, path) if "module" in item["inner"] else [(path, item)]

    def path(self, path: Json) -> str:
        crate, *modules, name = defined = self.json["paths"][str(path["id"])]["path"]
        if name in NESTED:
            named = f"{NESTED[name]}::{name}"
        elif crate in ("alloc", "core", "std"):
            named = f"std::{modules[0]}::{name}"
        else:
            named = self.public.get("::".join(defined), f"{crate.removesuffix('_core')}::{name}")
        return named + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        kind, inner = split(arguments or "none")
        if kind == "parenthesized":
            return f"({joined(map(self.type, inner['inputs']))}) -> {self.type(inner['output'])}"
        if kind == "none":
            return ""
        plain = [own.get("lifetime") or self.type(own["type"]) for own in inner["args"]]
        bound = [
            f"{own['name']} = {self.type(own['binding']['equality']['type'])}"
            for own in inner["constraints"]
        ]
        return joined(plain + bound, "<>")

    def bounds(self, bounds: Json) -> str:
        named = (own for own in bounds if "use" not in own)
        return " + ".join(
            own.get("outlives") or self.path(own["trait_bound"]["trait"]) for own in named
        )

    def type(self, type_: Json) -> str:
        match split(type_ or {"tuple": []}):
            case "resolved_path", path:
                return self.path(path)
            case "generic" | "primitive", name:
                return str({"Self": self.own_type, "never": "!"}.get(name, name))
            case "tuple", types:
                return f"({joined(map(self.type, types))}{',' * (len(types) == 1)})"
            case "slice", element:
                return f"[{self.type(element)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", to:
                return f"&{to['lifetime'] or ''} {'mut ' * to['is_mutable']}{self.type(to['type'])}"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", dyn:
                traits = [self.path(own["trait"]) for own in dyn["traits"]]
                return f"(dyn {' + '.join(filter(None, [*traits, dyn['lifetime']]))})"
            case "function_pointer", {"sig": signature}:
                inputs = joined(self.type(own[1]) for own in signature["inputs"])
                return f"fn({inputs}) -> {self.type(signature['output'])}"
        raise NotImplementedError(type_)

    def generics(self, *each: Json) -> tuple[str, str]:
        """The parameters, and the clause with their bounds."""
        names, bounds = [], []
        for own in (own for generics in each for own in generics["params"]):
            kind, inner = split(own["kind"])
            if not inner.get("is_synthetic"):
                names.append(own["name"])
                bounds += (
                    [f"{own['name']}: {self.bounds(inner['bounds'])}"] if kind == "type" else []
                )
        for own in (own["bound_predicate"] for one in each for own in one["where_predicates"]):
            bounds.append(f"{self.type(own['type'])}: {self.bounds(own['bounds'])}")
        return joined(
            sorted(names, key=lambda own: own[0] != "'"), "<>"
        ), f" where {joined(bounds)}" if bounds else ""

    def header(self, name: str, function: Json, *outer: Json) -> str:
        parameters, clause = self.generics(*outer, function["generics"])
        types = [self.type(own[1]) for own in function["sig"]["inputs"]]
        inputs = [f"a{at}: {own}" for at, own in enumerate(types)]
        output = self.type(function["sig"]["output"])
        # A method's result borrows from its receiver, which a free function has to spell out.
        if function["sig"]["inputs"][:1] and function["sig"]["inputs"][0][0] == "self":
            if name != "f":
                inputs[0] = f"self: {types[0]}"
            elif types[0].startswith("& ") and ("& " in output or "'_" in output):
                inputs[0], parameters = f"a0: &'s{types[0][1:]}", f"<'s, {parameters[1:] or '>'}"
                output = output.replace("& ", "&'s ").replace("'_", "'s")
        return f"fn {name}{parameters}({joined(inputs)}) -> {output}{clause}"

    def call(self, path: str, function: Json, *outer: Json) -> str:
        arguments = joined(f"a{at}" for at in range(len(function["sig"]["inputs"])))
        return f"{self.header('f', function, *outer)} {{ {path}({arguments}) }}"

    def uses(self, path: str, item: Json) -> Iterator[str]:
        kind, inner = split(item["inner"])
        yield f"use {path};"
        if self.public["::".join(self.json["paths"][str(item["id"])]["path"])] != path:
            return
        if kind == "function":
            yield self.call(path, inner)
        elif kind == "constant":
            yield f"const _: {self.type(inner['type'])} = {path};"
        elif kind == "trait":
            yield from self.trait(path, inner)
        elif kind == "type_alias":
            parameters = self.generics(inner["generics"])[0]
            yield f"fn f{parameters}(a: {path}{parameters}) -> {self.type(inner['type'])} {{ a }}"
        else:
            yield self.shape(path, item)
            for own in map(self.item, inner["impls"]):
                yield from self.implementation(own["inner"]["impl"])

    def shape(self, path: str, item: Json) -> str:
        """A match on its variants, or on its fields, that checks their types."""
        kind, inner = split(item["inner"])
        if kind == "struct":
            arms = [self.arm(path, item, inner["kind"])]
        else:
            variants = map(self.item, inner["variants"])
            arms = [
                self.arm(f"{path}::{own['name']}", own, own["inner"]["variant"]["kind"])
                for own in variants
            ]
            arms += ["_ => {}"] * ("non_exhaustive" in item["attrs"])
        parameters = self.generics(inner["generics"])[0]
        return f"fn f{parameters}(a: &{path}{parameters}) {{ match a {{ {' '.join(arms)} }} }}"

    def arm(self, path: str, item: Json, shape: Json) -> str:
        kind, inner = split(shape)
        numbers = inner if kind == "tuple" else inner["fields"] if inner else []
        fields = [self.item(own) for own in numbers if own is not None]
        is_open = len(fields) < len(numbers) or "non_exhaustive" in item["attrs"]
        is_open |= isinstance(inner, dict) and inner["has_stripped_fields"]
        pattern = [f"{own['name']}: a{at}" for at, own in enumerate(fields)] + [".."] * is_open
        # Of two references the inner is never coerced, so the type must be just this.
        types = [self.type(own["inner"]["struct_field"]) for own in fields]
        checks = (f"let _: &&{own} = &a{at};" for at, own in enumerate(types))
        return f"{path} {{ {joined(pattern)} }} => {{ {' '.join(checks)} }}"

    def implementation(self, block: Json) -> Iterator[str]:
        if block["blanket_impl"] or block["is_negative"]:
            return
        self.own_type = own = self.type(block["for"])
        if block["trait"]:
            trait, (parameters, clause) = (
                self.path(block["trait"]),
                self.generics(block["generics"]),
            )
            if trait.rpartition("::")[2] not in UNSTABLE_TRAITS:
                own, trait = (text.replace("'_", "'static") for text in (own, trait))
                has = f"fn has<{parameters[1:-1]}{', ' * bool(parameters)}Own: {trait}>(){clause} {{}}"
                names = [name for name in parameters[1:-1].split(", ") if name[:1].isalpha()]
                yield f"{has} fn f{parameters}(){clause} {{ has::<{joined([*names, own])}>() }}"
            return
        for member in map(self.item, block["items"]):
            kind, inner = split(member["inner"])
            path = f"<{own}>::{member['name']}"
            if kind == "function":
                yield self.call(path, inner, block["generics"])
            else:
                yield f"const _: {self.type(inner['type'])} = {path};"

    def trait(self, path: str, trait: Json) -> Iterator[str]:
        """Implements it with all its methods and with the fewest, and uses it as an object."""
        self.own_type = "Self"
        methods = [
            (own["name"], own["inner"]["function"]) for own in map(self.item, trait["items"])
        ]
        for chosen in (methods, [own for own in methods if not own[1]["has_body"]]):
            bodies = (f"{self.header(*own)} {{ loop {{}} }}" for own in chosen)
            yield f"struct Own; impl {path} for Own {{ {' '.join(bodies)} }}"
        if trait["is_dyn_compatible"]:
            yield f"fn f(_: &dyn {path}) {{}}"


def program(rustdoc: Path) -> str:
    lines: list[str] = []
    public: dict[str, str] = {}
    for name in CRATES:
        crate = Crate(rustdoc / f"{name}.json", public)
        for path, item in sorted(crate.items, key=lambda own: own[0]):
            gate = '#[cfg(feature = "mpi")] ' * path.startswith("bilevel_net::Cluster")
            lines += [f"{gate}const _: () = {{ {use} }};\n" for use in crate.uses(path, item)]
    return HEAD + "".join(dict.fromkeys(lines))
