// Plans the tasks of native/routines/matmul-doubles.h.

import { asStrided } from "../../graph/evaluate.js";
import { callRoutine, cpuRoutine, evenPart, routineBackend } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import { completed, stacksOf, type Method } from "./product.js";

const [TASK_ROWS, TASK_COLUMNS] = [384, 192];

export const DOUBLES_ON_CPU: Method = {
  suits: ({ a }) => routineBackend(a.device) === "cpu",
  run(product) {
    const { a, batch, rows, depth, columns, shape } = product;
    const views = stacksOf(product).map(asStrided);
    const [tall, wide] = [evenPart(rows, TASK_ROWS, 6), evenPart(columns, TASK_COLUMNS, 32)];
    const call = {
      ...cpuRoutine(a.device, "matmul-doubles"),
      inputs: views.map(({ base }) => base),
      integers: [...views.flatMap(({ offset, strides }) => [offset, ...strides]), rows, depth, columns, tall, wide],
      tasks: sizeOf(batch) * Math.ceil(rows / tall) * Math.ceil(columns / wide),
    };
    return completed(product, callRoutine(call, "float64", shape));
  },
};
