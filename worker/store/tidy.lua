-- Takes one bounded step towards the post store's limits, and says whether there may be more to do.
-- Its first write is always a removal, which a full Redis allows. Shard.expire_posts is the caller.

local most, latest_expired = tonumber(ARGV[1]), ARGV[2]
local STEP = 2000

if most == 0 then
    redis.call("UNLINK", unpack(KEYS))
    return false
end
if drop_oldest(STEP, latest_expired) == STEP then return true end
local target = math.max(most, redis.call("ZCARD", ages) - STEP)
trim_posts(target)
return target > most
