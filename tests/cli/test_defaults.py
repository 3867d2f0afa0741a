"""A command and the Python that it calls do the same when an option is left out."""

import inspect
import re

import msgspec
import pytest

import ethoedge
from ethoedge.cli import candidates, demo, experiments, export, files, gateway, models, tags
from ethoedge.cli.app import COMMANDS, build_app
from ethoedge.edge.config import PortSettings, RecordSettings
from ethoedge.training.papers.discovery.design import Design

NO_DEFAULT = (inspect.Parameter.empty, msgspec.NODEFAULT)
PYTHON_NAME = {"source": "source_data"}


def defaults_of(function):
    parameters = inspect.signature(function).parameters
    return {name: own.default for name, own in parameters.items() if own.default not in NO_DEFAULT}


def stated_in_help(command, name):
    """The default that an option's help states, for an option that is None unless it is given."""
    (option,) = inspect.signature(command).parameters[name].annotation.__metadata__
    stated = re.search(r"\[default: (.*)\]", option.help or "")
    return stated[1] if stated else ""


def as_written(value):
    return ",".join(value) if isinstance(value, tuple) else str(value)


@pytest.mark.parametrize(
    ("command", "function"),
    [
        (files.inspect, ethoedge.inspect),
        (files.classify, ethoedge.classify),
        (models.train, ethoedge.train),
        (models.adapt, ethoedge.adapt),
        (models.evaluate, ethoedge.evaluate),
        (export.export, ethoedge.export_bundle),
        (candidates.discover, ethoedge.discover),
    ],
)
def test_a_command_has_each_default_of_its_function(command, function):
    of_command = {PYTHON_NAME.get(name, name): value for name, value in defaults_of(command).items()}
    required = inspect.signature(command).parameters.keys() - defaults_of(command).keys()
    for name, default in defaults_of(function).items():
        if name == "read":
            assert default == ethoedge.ReadOptions()
        elif name in required:
            assert name == "out"  # A command has no other way to give its result.
        elif of_command[name] is None and default is not None:
            assert stated_in_help(command, name) == as_written(default), name
        else:
            assert of_command[name] == default, name


def test_the_readers_options_are_the_fields_of_read_options():
    assert defaults_of(ethoedge.ReadOptions).items() <= defaults_of(models.train).items()


def test_the_demo_and_suggestions_start_from_the_defaults_of_training():
    assert defaults_of(demo.demo)["encoder"] == defaults_of(ethoedge.train)["encoder"]
    assert defaults_of(models.adapt)["seed"] == defaults_of(ethoedge.suggest)["seed"]


def test_the_discovery_experiment_has_the_defaults_of_its_design():
    of_command = defaults_of(experiments.discovery)
    assert of_command["false_candidates"] == Design().budget
    for name in ("trials", "encoder", "embedding", "epochs", "paper_folds", "calibrate", "seed"):
        assert of_command[name] == getattr(Design(), name), name


@pytest.mark.parametrize("command", [gateway.run, tags.record, tags.replay])
def test_a_ports_help_states_the_defaults_of_the_config_file(command):
    port = PortSettings(url="port")
    assert stated_in_help(command, "protocol") == port.protocol
    assert stated_in_help(command, "baud") == str(port.baud)


def test_record_has_the_defaults_of_the_config_file():
    of_file = RecordSettings(folder="out")
    assert defaults_of(tags.record)["max_mb"] == of_file.max_mb
    assert defaults_of(tags.record)["file_mb"] == of_file.file_mb


@pytest.mark.parametrize("name", [command.__name__ for command in COMMANDS])
def test_a_command_built_alone_has_the_help_that_it_has_among_the_rest(name, capsys):
    texts = []
    for app in (build_app(name), build_app("--help")):
        app([name, "--help"], prog_name="ethoedge", standalone_mode=False)
        texts.append(capsys.readouterr().out)
    alone, among_the_rest = texts
    assert alone == among_the_rest and alone.startswith(f"Usage: ethoedge {name} ")
