#pragma once

namespace headrace {

// How many processors this process may keep busy, given its affinity and its container's quota.
int available_processors();

}  // namespace headrace
