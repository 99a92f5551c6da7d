# One training run on KubeRay, in a cluster that lasts as long as the job. This has not been run on Kubernetes.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: whenabouts-train
spec:
  # KubeRay's autoscaler does not tell a job which nodes it can start, so `cluster.gpu` is stated.
  entrypoint: >-
    python -m whenabouts train s3://BUCKET/jobs/job.yaml cluster.workers=2 cluster.gpu=true --out s3://BUCKET/runs/first
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # The same command resumes the run.
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 300 # Else a pod that waits a minute for the others of its group is stopped.
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: &image REGISTRY/whenabouts:0.1.0
              envFrom: &secrets # The bucket's credentials, and MLFLOW_TRACKING_URI.
                - secretRef: {name: whenabouts}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            # The nodes need NVIDIA's driver 580 or later, for PyTorch's CUDA 13.0.
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *secrets
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
