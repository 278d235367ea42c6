import { strict, strictMethods } from "../base/strict.js";
import { fromAudio } from "../io/audio.js";
import { download } from "../io/hub.js";
import { fromImage } from "../io/image.js";
import { load } from "../io/load.js";
import { save } from "../io/save.js";
import * as members from "./members.js";
import { fromData } from "./create.js";
import { adviseOnNamespace, functionAdvice } from "./habits.js";
import { TensorProfile } from "./profile.js";
import { Tensor } from "./tensor.js";

export type { Complex, DType } from "../graph/dtype.js";
export { Tensor } from "./tensor.js";

const files = { load, save, fromImage, fromAudio, download };

type TensorNamespace = typeof fromData & typeof members & typeof files;

/** Makes a tensor from a number, nested arrays or a typed array: `tensor([[1, 2], [3, 4]])`. */
export const tensor: TensorNamespace = strict("tensor", Object.assign(fromData, members, files));

strictMethods(Tensor, TensorProfile);
adviseOnNamespace("tensor", tensor, functionAdvice(Tensor.prototype, { fft: members.fft, linalg: members.linalg }));
