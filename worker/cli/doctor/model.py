"""The model, on its device and with the watchlist."""

from absa_nn import AbsaError, Analyzer
from worker.analysis.pipeline import Pipeline
from worker.cli.doctor.finding import Finding
from worker.settings import Settings


def check_model(settings: Settings, threads: int) -> tuple[Pipeline | None, Finding]:
    try:
        analyzer = Analyzer.load(settings.model, device=settings.device)
        pipeline = Pipeline(settings, analyzer)
        analyzer.analyze(["Great food, rude staff."], settings.inputs[0].domain)
    except AbsaError as error:
        return None, Finding("fault", "model", str(error))
    except RuntimeError as error:  # as from a GPU that is full, or too old for this torch
        cause = str(error).partition("\n")[0]
        return None, Finding("fault", "model", f"it cannot run: {cause}; check the device setting")
    running = f"{analyzer.name} runs on {analyzer.device}; threads: {threads}"
    if threads < settings.worker.threads:
        advice = f"lower worker.threads ({settings.worker.threads}), or give the process more cores"
        return pipeline, Finding("warning", "model", f"{running}; {advice}")
    return pipeline, Finding("ok", "model", running)
