"""Lark grammars, installed as `cudnnaudit.grammars`."""
