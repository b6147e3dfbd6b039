"""Durable writes, the ledger, receipts and spend."""
