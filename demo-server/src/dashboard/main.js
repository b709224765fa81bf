const count = value => Math.round(value).toLocaleString("en");
const significant = value => Number(value.toPrecision(3));
const duration = ms => ms >= 1000 ? `${significant(ms / 1000)} s` : `${significant(Number(ms.toFixed(3)))} ms`;

const timing = (title, name) => ({
  title, note: "over the last 10 to 20 s", format: duration, lowestTop: 1,
  series: [["p50", "blue"], ["p95", "amber"], ["p99", "red"]]
    .map(([rank, color]) => [rank, color, sample => sample.pool[name][`${rank}_ms`]]),
});

const charts = [
  {
    title: "Throughput", note: "per second", format: count, lowestTop: 10,
    series: [
      ["Statements", "blue", sample => sample.rate(pool => pool.query.count)],
      ["Of which shared reads", "green", sample => sample.rate(pool => pool.shared_reads)],
    ],
  },
  {
    title: "Pool use", note: "connections", format: count, lowestTop: 2,
    series: [
      ["In use", "blue", sample => sample.pool.in_use],
      ["Open", "green", sample => sample.pool.size],
      ["Limit", "grey", sample => sample.pool.max_size],
    ],
  },
  {
    title: "Waiters", note: "callers with no connection yet", format: count, lowestTop: 10,
    series: [
      ["Waiting", "amber", sample => sample.pool.waiting],
      ["Turned away, per second", "red", sample => sample.rate(pool => pool.acquire_timeouts + pool.refusals)],
    ],
  },
  timing("Statement time", "query"),
  timing("Hold time", "hold"),
  timing("Wait for a connection", "acquire"),
].map(settings => new Chart(settings));
document.getElementById("charts").append(...charts.map(chart => chart.node));

function fillTable(id, rows) {
  const tableRows = rows.map(cells => element("tr", {}, ...cells.map(cell => element("td", {}, cell))));
  document.getElementById(id).replaceChildren(...tableRows);
}

function showState(text, color) {
  const state = document.getElementById("state");
  state.textContent = text;
  state.style.setProperty("--color", `var(--${color})`);
}

let samples = [];
let previous;

// A rate needs two readings, so the first gives no sample.
function plot(pool) {
  const [before, time] = [previous, performance.now()];
  previous = { time, pool };
  if (!before) return;
  // A counter falls when the server restarts.
  const rate = counter => Math.max(0, counter(pool) - counter(before.pool)) * 1000 / (time - before.time);
  samples = [...samples.filter(sample => time - sample.time <= WINDOW_MS), { time, pool, rate }];
  charts.forEach(chart => chart.draw(samples));
}

function showStats({ pool, failures }) {
  plot(pool);
  document.getElementById("server").textContent = pool.server;
  if (samples.at(-1)?.rate(pool => pool.connect_failures) > 0) showState("Cannot connect to the database", "red");
  else if (pool.waiting > 0 && pool.size >= pool.max_size) showState("Saturated", "amber");
  else showState("Live", "green");

  fillTable("holders", pool.holders.map(held => [held.location, count(held.count), duration(held.longest_ms)]));
  fillTable("failures", failures.map(failed => (
    [failed.request, failed.status, new Date(failed.unix_time * 1000).toLocaleTimeString()]
  )));
  fillTable("totals", Object.entries({
    "Opened": pool.opened,
    "Closed": Object.values(pool.closed).reduce((sum, closed) => sum + closed),
    "Failed connects": pool.connect_failures,
    "Acquire timeouts": pool.acquire_timeouts,
    "Resets": pool.resets,
    "Retries": pool.retries,
  }).map(([name, value]) => [name, count(value)]));
}

function showDatabase(database) {
  fillTable("database", Object.entries(database).map(([name, value]) => [name, count(value)]));
}

async function poll(path, intervalMs, show, showFailure) {
  for (;;) {
    const reply = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(10_000) })
      .then(response => response.ok ? response.json() : null)
      .catch(() => null);
    if (reply) show(reply);
    else showFailure();
    await new Promise(resolve => setTimeout(resolve, intervalMs));
  }
}

poll("stats", 500, showStats, () => showState("The server does not answer", "red"));
poll("stats/database", 2000, showDatabase, () => showDatabase({}));
