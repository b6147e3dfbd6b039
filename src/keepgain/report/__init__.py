"""Views and exports of the ledger."""
