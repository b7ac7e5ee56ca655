from headrace.distribute import _interim as interim
from headrace.distribute._interim import (
    strategy_supports_no_merge_call as strategy_supports_no_merge_call,
)
from headrace._alias.absent import ShardedVariable as ShardedVariable
from headrace._alias.keras2 import variable_sync_on_read_context as variable_sync_on_read_context
