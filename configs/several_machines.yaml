# On each machine, with ranks from 0:
# accelerate launch --config_file configs/several_machines.yaml --machine_rank RANK --main_process_ip FIRST -m thmm classify ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: bf16
num_machines: 2
num_processes: 8 # one for each GPU, on all machines together
machine_rank: 0
main_process_ip: 127.0.0.1 # the first machine's address, as the others reach it
main_process_port: 29500
rdzv_backend: static
same_network: true
