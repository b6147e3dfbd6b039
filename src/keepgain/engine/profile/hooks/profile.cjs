// Loaded into each Node process and worker through NODE_OPTIONS, where Node 20 refuses --cpu-prof.
// It leaves V8's CPU profiles in this folder.
const fs = require("fs");
const path = require("path");
const inspector = require("inspector");
const { Worker, isMainThread, threadId, workerData } = require("worker_threads");

// V8 often charges an inlined function's time to its caller, so only tiny ones may be inlined.
require("v8").setFlagsFromString("--max-inlined-bytecode-size=30");
if (parseInt(process.versions.node) >= 22) require("v8").setFlagsFromString("--max-maglev-inlined-bytecode-size=30");

const cut = Number(process.env.KEEPGAIN_PROFILE_CUT);
let saved = 0;

function record(session, everyMs) {
  const save = () =>
    session.post("Profiler.stop", (error, result) => {
      if (error) return;
      const file = path.join(__dirname, `${process.pid}-${threadId}-${saved++}`);
      fs.writeFileSync(file, JSON.stringify(result.profile));
      fs.renameSync(file, `${file}.cpuprofile`);
    });
  session.post("Profiler.enable");
  session.post("Profiler.setSamplingInterval", { interval: cut ? 5000 : 500 });
  session.post("Profiler.start");
  // Test runners end their workers without warning.
  const timer = setInterval(() => {
    save();
    session.post("Profiler.start");
  }, everyMs);
  return { save, timer };
}

function recordThisThread(session) {
  const { save, timer } = record(session, 500);
  timer.unref();
  process.on("exit", save);
  if (!isMainThread) return;
  process.once("SIGTERM", () => {
    save();
    if (!process.listenerCount("SIGTERM")) process.kill(process.pid, "SIGTERM");
  });
}

function connected() {
  const session = new inspector.Session();
  try {
    session.connect();
    return session;
  } catch {
    return null; // the parent process of `node --test` has no inspector
  }
}

const session = connected();
if (workerData === __filename) {
  // A busy main thread runs no timer, so in a run that is cut short this worker saves its profile too.
  const remote = new inspector.Session();
  remote.connectToMainThread();
  record(remote, cut * 250);
} else if (session) {
  if (cut && isMainThread) new Worker(__filename, { workerData: __filename }).unref();
  recordThisThread(session);
}
