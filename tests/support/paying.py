"""Receipts and a model with no study around them."""

from types import SimpleNamespace

from keepgain.models import Request, connect, label_schema
from keepgain.store.receipts import Receipts
from keepgain.study.models import ModelTable

PRICE = {"input": 1.0, "output": 4.0}


def open_receipts(folder, *, calls=None, usd=None, uncertain=0):
    return Receipts(folder, "1", calls=calls, usd=usd, uncertain=uncertain, identity={}, runner_sha256="0" * 64)


def open_model(receipts, url, api="chat", role="target", **keys):
    table = ModelTable.model_validate({"api": api, "name": "scripted", "base_url": url, "usd_per_mtok": PRICE} | keys)
    study = SimpleNamespace(models={"target": table}, budget=SimpleNamespace(usd=receipts.max_usd))
    return connect(SimpleNamespace(study=study, receipts=receipts), "target", role)


def labelling(n=0, **fields):
    asked = {"system": "Label the ticket.", "user": f"ticket {n}", "schema": label_schema(["bug", "billing"])}
    return Request(key=f"case/{n}", stage="search", **asked | fields)
