// Native code is compiled where it will run, and never packed. In a checkout, `prepare` comes next and builds it all.
import { isCheckout, node } from "./checkout.js";

if (!isCheckout) node("dist/backends/host/build-native.js");
