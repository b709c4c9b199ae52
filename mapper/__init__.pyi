from .passes.flows import Flow as Flow
from .results.dataframes import load_results as load_results
from .results.dataframes import load_table as load_table
from .results.result import Result as Result
from .run.optimize import optimize as optimize
from .search.space import Decision as Decision
