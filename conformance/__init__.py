"""The conformance suite: proves that a device gives the right answers.

Running it needs the `conformance` extra. Importing it does not.
"""

from equikern.conformance.properties import Property, Target
from equikern.conformance.suite import assert_conforms, reproduce

__all__ = ["Property", "Target", "assert_conforms", "reproduce"]
