"""The older home of the cluster resolvers."""

from headrace.distribute.cluster_resolver._resolvers import ClusterResolver, SimpleClusterResolver
from headrace.distribute.cluster_resolver._tpu import TPUClusterResolver

__all__ = ["ClusterResolver", "SimpleClusterResolver", "TPUClusterResolver"]
