# The agent alone. It needs no CRD.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - agent.yaml
images:
  # No public image exists: put yours in newName.
  - name: localhost/swaplens
    newName: localhost/swaplens
