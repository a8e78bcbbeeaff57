# milpipe run study.yaml --cluster slurm.yaml
kind: slurm
cores: 8 # workers in each job
memory: 4GB # of each worker
max_jobs: 20
walltime: "04:00:00"
# queue: normal
# account: my-project
# interface: ib0
# directives: [--constraint=avx512]
# setup: [module load python]
