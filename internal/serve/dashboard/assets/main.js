// Goes back and forth between the sign-in form and the dashboard.

import { openShell } from "./shell.js";
import { signIn } from "./signin.js";

for (let farewell = ""; ; ) {
  const session = await signIn(farewell);
  openShell(session);
  await new Promise((ended) => session.addEventListener("abort", ended));
  farewell = session.reason;
}
