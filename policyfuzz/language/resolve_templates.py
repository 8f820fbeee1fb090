"""Resolve the resource and the stores of an action, whose braces hold arguments, the actor or cells."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from policyfuzz.language import caps, schema
from policyfuzz.language.expressions import Node
from policyfuzz.language.reading import SMART_QUOTE_HINT
from policyfuzz.language.resolver import Resolver, Site
from policyfuzz.language.scope import Scope
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type
from policyfuzz.language.work import TERM

Sound = set[tuple[Template | Type, ...]]
"""Templates, each with the types of its fields, that are known to name only declared stores."""


class TemplateResolver:
    """For one action. `lookups` collects the cells that its templates name."""

    def __init__(
        self, resolver: Resolver, scope: Scope, fields: Mapping[str, Type], stores: Collection[str], sound: Sound
    ) -> None:
        self.resolver, self.problems, self.scope = resolver, resolver.problems, scope
        self.call_fields, self.fields, self.stores, self.sound = fields, dict(fields), stores, sound
        self.lookups: dict[str, Node] = {}

    def template(self, text: str, site: Site) -> Template:
        template = Template.parse(text, self.call_fields)
        if schema.in_curly_quotes(text):
            self.problems.error(site.place, f"{site.owner} has curly quotes: {text}", SMART_QUOTE_HINT)
        elif len(template.parts) // 2 > caps.TEMPLATE_FIELDS:
            self.problems.error(site.place, f"{site.owner}: more than {caps.TEMPLATE_FIELDS} fields in one name")
        elif sum(self._is_usable(name, site) for name in template.fields) == len(template.fields):
            return template
        self.resolver.excuse(text)
        return Template((text,))

    def _is_usable(self, name: str, site: Site) -> bool:
        if name not in self.fields and self.resolver.is_lookup(name, self.scope):
            if (cell := self.resolver.lookup(site, name, self.scope)) is None:
                return False
            self.lookups[name], self.fields[name] = cell, cell.type
        if not self.resolver.known(site, "argument", [name], self.fields):
            return False
        declared = self.fields[name]
        if declared.kind == "set" or (declared.kind == "optional" and declared.size > caps.SET_MEMBERS):
            hint = "test it in a permission's 'when' instead"
            self.problems.error(site.place, f"{site.owner}: {name!r} is {declared.words}, so no name can hold it", hint)
            return False
        return True

    def store(self, text: str, site: Site) -> Template:
        template = Template((text,)) if text in self.stores else self.template(text, site)
        if ids := next((name for name in template.fields if self.fields[name].open_name), None):
            message = f"{site.owner}: {ids!r} can be any text, so it cannot pick one of the declared stores"
            self.problems.error(site.place, message, "use one store for all, or list the type's values")
            return Template((text,))
        if template.count(self.fields) > caps.CELLS:
            self.problems.error(site.place, f"{site.owner}: {text!r} names more than {caps.CELLS:,} stores")
            return Template((text,))
        key: tuple[Template | Type, ...] = (template, *(self.fields[name] for name in template.fields))
        if key in self.sound:
            return template
        self.resolver.work.spend(TERM * template.count(self.fields))
        missing = next((store for _, store in template.expansions(self.fields) if store not in self.stores), None)
        if missing is None:
            self.sound.add(key)
        elif (optional := self._none_in(template, missing)) is not None:
            hint = f"rule that out with 'requires: {optional} != none'" if optional in self.lookups else "drop its ?"
            message = f"{site.owner} names unknown store {missing!r} where {optional} is none"
            self.problems.error(site.place, message, f"{hint}, or declare that store")
        else:
            self.resolver.known(site, "store", [missing], self.stores)
        return template

    def _none_in(self, template: Template, store: str) -> str | None:
        """A field that is none where the template gives this store."""
        values = next(values for values, each in template.expansions(self.fields) if each == store)
        return next((name for name, value in values.items() if value is None), None)
