import pytest

pytest.register_assert_rewrite("tests.optimizers.support")


@pytest.fixture
def calls(monkeypatch):
    """For each native call that the bundled library has run, its number of weights."""
    from optimops._runtime.calls import Call

    sizes, run = [], Call.run

    def counted(call):
        sizes.append(call.plan.entries)
        return run(call)

    monkeypatch.setattr(Call, "run", counted)
    return sizes
