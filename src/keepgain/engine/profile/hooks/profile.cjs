// Loaded into each Node process and worker through NODE_OPTIONS, where Node 20 refuses --cpu-prof.
// It leaves V8's CPU profiles in this folder.
const fs = require("fs");
const path = require("path");
const inspector = require("inspector");
const { Worker, isMainThread, threadId, workerData } = require("worker_threads");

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

const session = new inspector.Session();
if (workerData === __filename) {
  // A busy main thread runs no timer, so in a run that is cut short this worker saves its profile.
  session.connectToMainThread();
  record(session, cut * 250);
} else if (cut && isMainThread) {
  new Worker("", { eval: true, workerData: __filename }).unref();
} else {
  session.connect();
  const { save, timer } = record(session, 500);
  timer.unref();
  process.on("exit", save);
  if (isMainThread) {
    process.once("SIGTERM", () => {
      save();
      if (!process.listenerCount("SIGTERM")) process.kill(process.pid, "SIGTERM");
    });
  }
}
