"""Everything that a plugin needs. These names are stable from one release to the next."""

from equikern.core.binomial import (
    Borrowed,
    ColumnBorrowing,
    ColumnSlicing,
    ContractPricer,
    Contracts,
    Events,
    Fusing,
    Lattices,
    Pricer,
    PricingJob,
    Stretches,
    Sweeping,
    TolerancePricer,
    ToleranceRequest,
    ToleranceResult,
    VectorFusing,
)
from equikern.core.commands import Benchmark, Command, Trial
from equikern.core.devices import Backend, Capabilities, Device
from equikern.core.distributed.mapping import map_chunks
from equikern.core.engines import Engine
from equikern.core.formulas import Formula, Operation
from equikern.core.groups import GroupBlock, Grouping, KeyedTally
from equikern.core.hookspecs import hookimpl
from equikern.core.jobs import Estimate, Job, Workload
from equikern.core.options import Option, Options
from equikern.core.products import Factors, Multiplying, ProductSummary, ProductTally
from equikern.core.queens import (
    Boards,
    ColourCounting,
    Colourings,
    Counter,
    Halves,
    Joining,
    QueensJob,
)
from equikern.core.reduce import (
    Block,
    Borrowing,
    Folding,
    Keyed,
    Preparing,
    Reducer,
    ReductionJob,
    Summarising,
    Tally,
    Tallying,
)
from equikern.core.running import run
from equikern.core.scans import Scan, Scanning

__all__ = [
    "Backend",
    "Benchmark",
    "Block",
    "Boards",
    "Borrowed",
    "Borrowing",
    "Capabilities",
    "ColourCounting",
    "Colourings",
    "ColumnBorrowing",
    "ColumnSlicing",
    "Command",
    "ContractPricer",
    "Contracts",
    "Counter",
    "Device",
    "Engine",
    "Estimate",
    "Events",
    "Factors",
    "Folding",
    "Formula",
    "Fusing",
    "GroupBlock",
    "Grouping",
    "Halves",
    "Job",
    "Joining",
    "Keyed",
    "KeyedTally",
    "Lattices",
    "Multiplying",
    "Operation",
    "Option",
    "Options",
    "Preparing",
    "Pricer",
    "PricingJob",
    "ProductSummary",
    "ProductTally",
    "QueensJob",
    "Reducer",
    "ReductionJob",
    "Scan",
    "Scanning",
    "Stretches",
    "Summarising",
    "Sweeping",
    "Tally",
    "Tallying",
    "TolerancePricer",
    "ToleranceRequest",
    "ToleranceResult",
    "Trial",
    "VectorFusing",
    "Workload",
    "hookimpl",
    "map_chunks",
    "run",
]
