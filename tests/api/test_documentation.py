"""`help()` is where users look up a function, so each must document all that it takes."""

import inspect
import re

import pytest

import ethoedge

FUNCTIONS = [name for name in ethoedge.__all__ if name.islower()]
MOST_WITHOUT_A_SECTION = 2


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_each_parameter(name):
    function = getattr(ethoedge, name)
    parameters = list(inspect.signature(function).parameters)
    documentation = inspect.getdoc(function) or ""
    if len(parameters) <= MOST_WITHOUT_A_SECTION and "Args:" not in documentation:
        assert [parameter for parameter in parameters if f"`{parameter}`" in documentation] == parameters
    else:
        section = documentation.partition("Args:\n")[2].partition("\n\n")[0]
        assert re.findall(r"^    (\w+): \S", section, re.MULTILINE) == parameters
