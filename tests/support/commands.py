"""Run the command in this process, and look at a folder."""

from click.testing import CliRunner

from raysafe.cli.commands import app


def run(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def snapshot(folder):
    """Everything below a folder. A data file that is written again counts as another."""
    return {
        str(path.relative_to(folder)): path.is_file()
        and (path.read_bytes(), "part-" in path.name and path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }
