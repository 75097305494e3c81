"""Writes values as YAML for a person to paste into sentry.yml."""

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Keep text on one line, and from being expanded as `${VARIABLE}` when it is read."""
        style = None if data.isprintable() and "'" not in data else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data.replace("${", "$${"), style)


_Dumper.add_multi_representer(str, _Dumper.represent_str)
_Dumper.add_representer(str, _Dumper.represent_str)


def inline_yaml(value: object) -> str:
    """Write text, a number, a list or a mapping on one line, in a form that is safe in a list."""
    listed: str = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=10**6
    )
    return listed.strip()[1:-1]
