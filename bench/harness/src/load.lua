-- Arguments: the method and, to check every reply's body, a pattern for it.
local thread
local pattern

function setup(only_thread)
    thread = only_thread
end

local function check(status, _, body)
    if status == 200 and not (body or ""):match(pattern) then
        wrong_reply = body or ""
    end
end

function init(arguments)
    wrk.method, pattern = arguments[1], arguments[2]
    -- wrk is faster when there is no `response` function.
    response = pattern and check
end

function done(summary, latency)
    local errors = summary.errors
    print(string.format(
        'SUMMARY {"seconds":%f,"replies":%d,"refused":%d,"lost":%d,"p50_ms":%f,"p99_ms":%f}',
        summary.duration / 1e6, summary.requests, errors.status,
        errors.connect + errors.read + errors.write + errors.timeout,
        latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
    if thread:get("wrong_reply") then
        print("WRONG " .. thread:get("wrong_reply"))
    end
end
