# `kubectl drain` and autoscalers ignore a DaemonSet's pods. They do evict these, and so wait for the host's drain.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-holder
  labels: {{- include "airlock.labels" (list . "holder") | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.hosts }}
  {{- else }}
  {{- /* Leaving the field out when autoscaling is first enabled would reset it to 1, and drain every other host. */}}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-holder" .Release.Name) }}
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "airlock.labels" (list . "holder") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "airlock.labels" (list . "holder") | nindent 8 }}
    spec:
      {{- include "airlock.placement" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.holder.drainTimeoutSeconds }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "airlock.labels" (list . "holder") | nindent 18 }}
      containers:
        - name: holder
          image: {{ .Values.holder.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          resources: {{ toJson .Values.holder.resources }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          workingDir: /var/lib/airlock
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              read -r boot < /proc/sys/kernel/random/boot_id
              echo "$boot" > held
              until ./cli host undrain; do sleep 2; done
              : > /dev/shm/ready
              while :; do sleep 3600 & wait; done
          readinessProbe:
            exec: {command: [sh, -c, 'test -e /dev/shm/ready']}
            periodSeconds: 3
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    rm -f held
                    test -e state/host.json || exit 0
                    until ./cli host drain; do sleep 2; done
          volumeMounts:
            - {name: node, mountPath: /var/lib/airlock}
      volumes:
        - {name: node, hostPath: {path: {{ quote .Values.nodeFolder }}, type: DirectoryOrCreate}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-holder
  labels: {{- include "airlock.labels" (list . "holder") | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "airlock.labels" (list . "holder") | nindent 6 }}
