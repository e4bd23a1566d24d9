# accelerate launch --config_file configs/several_gpus.yaml --num_processes GPUS -m thmm classify ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: bf16
num_machines: 1
num_processes: 4 # one for each GPU
