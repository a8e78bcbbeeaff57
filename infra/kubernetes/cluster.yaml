# The Prefect worker finds this file at /cluster/cluster.yaml.
kind: kubernetes
image: registry.example.com/milpipe:0.1.0
cores: 4 # workers in each pod
memory: 4GB # of each worker
max_jobs: 10 # pods
secrets: [milpipe-s3]
