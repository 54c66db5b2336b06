{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-holder
  labels: {{- include "airlock.labels" (list . "holder") | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-holder}
  minReplicas: {{ .Values.autoscaling.minHosts }}
  maxReplicas: {{ .Values.autoscaling.maxHosts }}
  metrics:
    # One holder for each host that is wanted.
    - type: External
      external:
        metric: {name: airlock_cluster_hosts_wanted}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: {{ .Values.autoscaling.scaleDownDelaySeconds }}
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
