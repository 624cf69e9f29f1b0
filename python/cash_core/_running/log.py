"""Warnings about a run. With no handler set up, Python prints them."""

import logging

LOG = logging.getLogger("cash_core")
