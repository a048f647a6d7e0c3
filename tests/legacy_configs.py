"""A small config for each dialect, with the keys that its repository uses and values of our own."""

SUPPLEMENTARY = """
===train_params===
model_name:net
python:python3
gpu_list:0|0,1
use_gpu:True|True
AMP.use_amp:True|False
epoch:lite_train_lite_infer=1|whole_train_whole_infer=9
save_model_dir:null
TRAIN.batch_size:lite_train_lite_infer=4|whole_train_whole_infer=32
pretrained_model:null
checkpoints:null
use_custom_relu:False|True
model_type:small|medium|large
MODEL.siamese:False|True
norm_train:train.py -o
"""

_ALL = "lite_train_lite_infer={0}|lite_train_whole_infer={0}|whole_train_whole_infer={1}"
_STANDARD = f"""
===train_params===
model_name:net
python:python3
gpu_list:0|0,1
Global.use_gpu:True|True
Global.auto_cast:fp32
Global.epoch_num:{_ALL.format(2, 9)}
Global.save_model_dir:./output/
Train.loader.batch_size_per_card:{_ALL.format(4, 32)}
Global.pretrained_model:null
train_model_name:latest
train_infer_img_dir:./val
null:null
##
trainer:norm_train
norm_train:train.py -o
pact_train:quantise.py -o
fpgm_train:prune.py -o
distill_train:null
null:null
null:null
##
===eval_params===
eval:eval.py -o
null:null
##
===infer_params===
Global.save_inference_dir:./exported
Global.checkpoints:
norm_export:export.py -o
quant_export:export_quantised.py -o
fpgm_export:export_pruned.py -o
distill_export:null
export1:null
export2:null
inference_dir:null
infer_model:./zoo/net/best
infer_export:export.py -o
infer_quant:False
inference:infer.py
--use_gpu:True|False
--enable_mkldnn:False
--cpu_threads:1|4
--rec_batch_num:1
--use_tensorrt:False
--precision:fp32
--det_model_dir:
--image_dir:./images
--save_log_path:null
--benchmark:False
null:null
"""

MODELS = f"""
===train_params===
model_name:net
python:python3
gpu_list:0|0,1
use-gpu:True|True
--epochs:{_ALL.format(2, 9)}
--output-dir:./output/
--batch-size:{_ALL.format(4, 32)}
--pretrained:null
train_model_name:latest
--data-path:null
##
trainer:norm_train
norm_train:train.py
##
===eval_params===
eval:eval.py
##
===infer_params===
--save-inference-dir:./exported
--pretrained:
norm_export:export.py
##
train_model:./zoo/net/best
infer_export:export.py
##
inference:infer.py
--use-gpu:True|False
--batch-size:1
--model-dir:
--img-path:./images
--benchmark:False
"""


def edited(text, changes):
    """`changes` maps line numbers to whole lines, or to `:value` to keep the key."""
    lines = text.strip().split("\n")
    for number, new in changes.items():
        old = "".join(lines[number - 1 : number])
        lines[number - 1 : number] = [old.partition(":")[0] + new if new.startswith(":") else new]
    return "\n".join(lines) + "\n"


def _rekeyed(keys, lines):
    values = [line.partition(":")[2] for line in _STANDARD.strip().split("\n")]
    return edited(_STANDARD, {number: f"{key}:{values[number - 1]}" for number, key in keys.items()} | lines)


CONFIGS = {
    "paddleocr-supplementary": edited(SUPPLEMENTARY, {}),
    "paddle-models": edited(MODELS, {}),
    "paddleocr": edited(_STANDARD, {}),
    "paddleclas": _rekeyed(
        {8: "-o Global.output_dir", 10: "-o Global.pretrained_model", 28: "-o Global.save_inference_dir",
         29: "-o Global.pretrained_model", 41: "-o Global.use_gpu", 44: "-o Global.batch_size",
         47: "-o Global.inference_model_dir", 48: "-o Global.infer_imgs"},
        {5: "-o Global.device:gpu", 7: "-o Global.epochs:lite_train_lite_infer=2", 9: "-o batch_size:4",
         34: "kl_quant:calibrate.py", 37: "infer_model:./net_infer", 46: "-o Global.use_fp16:False"},
    ),
    "paddledetection": _rekeyed(
        {7: "epoch", 8: "save_dir", 9: "TrainReader.batch_size", 10: "pretrain_weights", 11: "trained_model_name",
         28: "--output_dir", 44: "--batch_size", 47: "--model_dir"},
        {5: "use_gpu:True", 29: "weights:./zoo/net/best", 36: "kl_quant_export:null", 37: "##", 38: "infer_mode:norm",
         41: "--device:gpu|cpu", 45: "--use_tensorrt:null", 46: "--run_mode:paddle"},
    ),
    "paddleseg": _rekeyed(
        {6: "--precision", 7: "--iters", 8: "--save_dir", 9: "--batch_size", 10: "--model_path", 28: "--save_dir",
         29: "--model_path", 44: "--batch_size", 45: "--use_trt", 47: "--config", 48: "--image_path"},
        {5: "--device:gpu|gpu", 11: ":best_model/model.pdparams", 27: "===export_params===", 36: "===infer_params===",
         41: "--device:cpu|gpu", 51: "--save_dir:", 52: "--model_name:net"},
    ),
    "paddlevideo": _rekeyed(
        {8: "-o output_dir", 10: "-o MODEL.backbone.pretrained", 28: "-o", 29: "-p", 44: "--batch_size",
         48: "--input_file"},
        {11: ":null", 7: "-o epochs:2", 9: "-o DATASET.batch_size:4", 12: "train_infer_video_dir:null", 25: "-w:null",
         47: "--model_file:net.pdmodel", 51: "--params_file:net.pdiparams"},
    ),
    "paddlegan": _rekeyed(
        {7: "epochs", 8: "output_dir", 9: "dataset.train.batch_size", 28: "--output_dir", 47: "--model_path"},
        {5: "##", 11: ":net*/*checkpoint.pdparams", 29: "load:null", 41: "--device:gpu", 50: "--benchmark:null",
         **dict.fromkeys((42, 43, 44, 45, 46, 48, 49), "null:null")},
    ),
    "paddlerec": _rekeyed(
        {7: "runner.epochs", 8: "runner.model_save_path", 9: "runner.train_batch_size", 10: "runner.infer_load_path",
         28: "runner.model_save_path", 29: "runner.model_init_path", 44: "--batchsize", 47: "--model_dir"},
        {4: ":0", 5: "runner.use_gpu:True", 11: f":{_ALL.format(1, 8)}", 36: "##"},
    ),
}  # fmt: skip


def config(dialect, changes=None):
    return edited(CONFIGS[dialect], changes or {})


def line_of(dialect, key):
    return next(n for n, line in enumerate(CONFIGS[dialect].split("\n"), 1) if line.partition(":")[0] == key)
