<?xml version="1.0" encoding="utf-8"?>
<!-- Written by nnapi-harness. Android.bp says what has to be generated beside it. -->
<configuration description="Runs TFLite models through NNAPI, and checks them against TFLite's CPU.">
    <!-- Another ABI would find no program to run, and pass with no tests. -->
    <option name="config-descriptor:metadata" key="parameter" value="not_multi_abi" />
    <target_preparer class="com.android.tradefed.targetprep.PushFilePreparer">
        <option name="cleanup" value="true" />
        <option name="push-file" key="TfliteGeneratedNnapiTest" value="/data/local/tmp/TfliteGeneratedNnapiTest" />
    </target_preparer>
    <test class="com.android.tradefed.testtype.GTest">
        <option name="native-test-device-path" value="/data/local/tmp" />
        <option name="module-name" value="TfliteGeneratedNnapiTest" />
    </test>
</configuration>
