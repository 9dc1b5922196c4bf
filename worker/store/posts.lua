-- The post store: recent records, each on a shelf for every mention and opinion that it holds.
-- These functions come before apply.lua and tidy.lua, which pass the store's five keys first.

local records, places, shelves, sizes, ages = unpack(KEYS, 1, 5)
local CHUNK = 1000 -- unpack() fails short of 8,000 values
local SHORT_SHELF = 20 -- none is cut below this for another's sake
local FULLEST = 500 -- shelves that are cut at a time

-- Redis prints a number argument slowly, and the same few come again and again.
local function printer(format)
    return setmetatable({}, { __index = function(known, number)
        known[number] = string.format(format, number)
        return known[number]
    end })
end
local printed, as_date = printer("%.0f"), printer("%010d")

local function write_all(command, key, values)
    for first = 1, #values, CHUNK do
        redis.call(command, key, unpack(values, first, math.min(first + CHUNK - 1, #values)))
    end
end

-- Calls visit(key, {date, shelf, ...}) for each of these posts that is held.
local function each_held(keys, visit)
    for first = 1, #keys, CHUNK do
        local found = redis.call("HMGET", places, unpack(keys, first, math.min(first + CHUNK - 1, #keys)))
        for i = 1, #found do
            if found[i] then visit(keys[first + i - 1], cmsgpack.unpack(found[i])) end
        end
    end
end

local function resize(changes)
    for shelf, change in pairs(changes) do
        if tonumber(redis.call("ZINCRBY", sizes, printed[change], shelf)) <= 0 then redis.call("ZREM", sizes, shelf) end
    end
end

local function erase(keys)
    write_all("HDEL", records, keys)
    write_all("HDEL", places, keys)
    write_all("ZREM", ages, keys)
end

local function drop_posts(keys)
    local held, slots, changes = {}, {}, {}
    each_held(keys, function(key, place)
        held[#held + 1] = key
        for i = 2, #place do
            slots[#slots + 1] = place[i] .. place[1] .. key
            changes[place[i]] = (changes[place[i]] or 0) - 1
        end
    end)
    write_all("ZREM", shelves, slots)
    erase(held)
    resize(changes)
end

-- Each post is a Kept of batch.py, with its record in `joined`. None of them may be held already.
local function add_posts(keys, posts, joined)
    local new_records, new_places, new_ages, slots, changes, last_on = {}, {}, {}, {}, {}, {}
    local n, m = 0, 0
    local names = { {}, {} } -- of shelves, by cell; layout.shelf_name is the same
    for i, post in ipairs(posts) do
        local key, date, timestamp = keys[i], as_date[post[3]], post[4]
        local place = { date }
        for kind = 1, 2 do
            for _, cell in ipairs(post[kind]) do
                local shelf = names[kind][cell] or (kind == 1 and "m" or "a") .. #cell .. ":" .. cell
                names[kind][cell] = shelf
                if last_on[shelf] ~= i then -- two sentences may hold the same opinion
                    last_on[shelf], changes[shelf], place[#place + 1] = i, (changes[shelf] or 0) + 1, shelf
                    slots[m + 1], slots[m + 2], m = "0", shelf .. date .. key, m + 2
                end
            end
        end
        new_records[n + 1], new_records[n + 2] = key, joined:sub(post[5] + 1, post[6])
        new_places[n + 1], new_places[n + 2] = key, cmsgpack.pack(place)
        new_ages[n + 1], new_ages[n + 2] = printed[timestamp], key
        n = n + 2
    end
    write_all("ZADD", ages, new_ages) -- first, so that the text would expire even if the rest failed
    write_all("HSET", places, new_places)
    write_all("HSET", records, new_records)
    write_all("ZADD", shelves, slots)
    resize(changes)
end

-- Cuts the fullest shelves to one level, from their old ends, to free about `excess` slots.
-- A post goes with its last slot. Returns false if every shelf is short.
local function level_shelves(excess)
    local fullest = redis.call(
        "ZRANGE", sizes, "+inf", "(" .. SHORT_SHELF, "BYSCORE", "REV", "LIMIT", 0, math.min(excess, FULLEST) + 1,
        "WITHSCORES")
    if #fullest == 0 then return false end
    local count, total, level = 0, 0, 0
    repeat
        count, total = count + 1, total + fullest[2 * count + 2]
        local following = tonumber(fullest[2 * count + 2] or SHORT_SHELF)
        level = math.max(math.floor((total - excess) / count), following)
    until level > following or count == FULLEST or not fullest[2 * count + 2]
    level = math.min(level, fullest[2] - 1) -- among equals, still make progress

    local keys, lost, cut, changes = {}, {}, {}, {}
    for i = 1, count do
        local shelf = fullest[2 * i - 1]
        local surplus = fullest[2 * i] - level
        local slots = redis.call(
            "ZRANGE", shelves, "[" .. shelf, "(" .. shelf .. ":", "BYLEX", "LIMIT", "0", printed[surplus])
        if #slots > 0 then redis.call("ZREMRANGEBYLEX", shelves, "[" .. shelf, "[" .. slots[#slots]) end
        local off, key_at = {}, #shelf + 11
        changes[shelf], cut[shelf] = -surplus, off
        for _, slot in ipairs(slots) do
            local key = slot:sub(key_at)
            if not lost[key] then keys[#keys + 1] = key end
            lost[key], off[key] = true, true
        end
    end
    local gone, moved = {}, {}
    each_held(keys, function(key, place)
        for i = #place, 2, -1 do
            local off = cut[place[i]]
            if off and off[key] then table.remove(place, i) end
        end
        if #place == 1 then
            gone[#gone + 1] = key
        else
            moved[#moved + 1], moved[#moved + 2] = key, cmsgpack.pack(place)
        end
    end)
    write_all("HSET", places, moved)
    erase(gone)
    resize(changes)
    return true
end

local function drop_oldest(count, latest)
    local keys = redis.call("ZRANGE", ages, "-inf", latest, "BYSCORE", "LIMIT", 0, count)
    drop_posts(keys)
    erase(keys) -- also what a batch that failed halfway left with no place
    return #keys
end

local function trim_posts(most)
    local excess = redis.call("ZCARD", ages) - most
    while excess > 0 do
        -- A thousandth to spare, or the last few posts would take a round each.
        if not level_shelves(excess + math.floor(most / 1000)) then drop_oldest(excess, "+inf") end
        excess = redis.call("ZCARD", ages) - most
    end
end

