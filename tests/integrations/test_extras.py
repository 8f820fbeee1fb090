"""What importing a framework's guard costs, and says if the framework is missing."""

import subprocess
import sys

import pytest

CODE = """
import sys
sys.modules["{framework}"] = None
try:
    import policyfuzz.integrations.{package}
except ImportError as error:
    print(error)
del sys.modules["{framework}"]
import policyfuzz.integrations.{package}
print([name for name in sys.modules if name.startswith(("policyfuzz.engines", "pandas", "ipywidgets", "z3"))])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "package"), [("agents", "openai_agents"), ("langchain", "langchain"), ("pydantic_ai", "pydantic_ai")]
)
def test_importing_is_light_and_names_a_missing_extra(framework, package):
    pytest.importorskip(framework)
    code = CODE.format(framework=framework, package=package)

    missing, loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()

    assert f"pip install 'policyfuzz[{package.replace('_', '-')}]'" in missing
    assert loaded == "[]"
