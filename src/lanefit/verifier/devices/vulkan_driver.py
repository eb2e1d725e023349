"""Runs SPIR-V compute shaders through the `vulkan` binding."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import vulkan as vk

from lanefit.verifier.devices.server import Arguments, Position

_VERSION = vk.VK_MAKE_VERSION(1, 3, 0)
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_DISPATCH_BASE = 0x10  # VK_PIPELINE_CREATE_DISPATCH_BASE_BIT, which the binding lacks
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT


class Driver:
    def __init__(self) -> None:
        application = vk.VkApplicationInfo(apiVersion=_VERSION)
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        for physical in vk.vkEnumeratePhysicalDevices(instance):
            if (properties := vk.vkGetPhysicalDeviceProperties(physical)).apiVersion >= _VERSION:
                break
        else:
            raise LookupError("no device has Vulkan 1.3")
        self.name = str(properties.deviceName)
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        self._family = next(
            n for n, each in enumerate(families) if each.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
        )
        # Whatever the device has is switched on, as a shader may use any width of number.
        newest = vk.VkPhysicalDeviceVulkan13Features()
        newer = vk.VkPhysicalDeviceVulkan12Features(pNext=newest)
        older = vk.VkPhysicalDeviceVulkan11Features(pNext=newer)
        features = vk.VkPhysicalDeviceFeatures2(pNext=older)
        vk.lib.vkGetPhysicalDeviceFeatures2(physical, vk.ffi.addressof(features))
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self._family, pQueuePriorities=[1.0])
        wanted = vk.VkDeviceCreateInfo(pNext=features, pQueueCreateInfos=[queue])
        self._device = vk.vkCreateDevice(physical, wanted, None)
        self._queue = vk.vkGetDeviceQueue(self._device, self._family, 0)
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)

    def _create(self, stack: ExitStack, kind: str, **fields: Any) -> Any:
        """An object of the device that lasts as long as the stack."""
        description = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        made = getattr(vk, f"vkCreate{kind}")(self._device, description, None)
        stack.callback(getattr(vk, f"vkDestroy{kind}"), self._device, made, None)
        return made

    def run(
        self, code: bytes, entry: str, runs: Sequence[Arguments], position: Position
    ) -> list[list[bytes]]:
        places = [place for _, _, place in runs[0]]
        with ExitStack() as stack:
            sets = [
                self._set_layout(stack, [binding for own, binding in places if own == number])
                for number in range(max(places)[0] + 1)
            ]
            layout = self._create(stack, "PipelineLayout", pSetLayouts=sets)
            module = self._create(stack, "ShaderModule", codeSize=len(code), pCode=code)
            stage = vk.VkPipelineShaderStageCreateInfo(
                stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName=entry
            )
            wanted = vk.VkComputePipelineCreateInfo(
                flags=_DISPATCH_BASE, stage=stage, layout=layout
            )
            pipeline = vk.vkCreateComputePipelines(self._device, None, 1, [wanted], None)[0]
            stack.callback(vk.vkDestroyPipeline, self._device, pipeline, None)
            return [self._launch(pipeline, layout, sets, each, position) for each in runs]

    def _set_layout(self, stack: ExitStack, bindings: Sequence[int]) -> Any:
        described = [
            vk.VkDescriptorSetLayoutBinding(each, _STORAGE, 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
            for each in bindings
        ]
        return self._create(stack, "DescriptorSetLayout", pBindings=described or None)

    def _launch(
        self, pipeline: Any, layout: Any, layouts: list[Any], arguments: Arguments, at: Position
    ) -> list[bytes]:
        with ExitStack() as stack:
            sizes = [vk.VkDescriptorPoolSize(_STORAGE, len(arguments))]
            pool = self._create(stack, "DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
            wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
            sets = vk.vkAllocateDescriptorSets(self._device, wanted)
            mapped = [
                self._bind(stack, data, sets[n], binding) for _, data, (n, binding) in arguments
            ]

            pool = self._create(stack, "CommandPool", queueFamilyIndex=self._family)
            wanted = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
            commands = vk.vkAllocateCommandBuffers(self._device, wanted)[0]
            vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
            vk.vkCmdBindPipeline(commands, _COMPUTE, pipeline)
            vk.vkCmdBindDescriptorSets(commands, _COMPUTE, layout, 0, len(layouts), sets, 0, None)
            vk.lib.vkCmdDispatchBase(commands, *at, 1, 1, 1)
            visible = vk.VkMemoryBarrier(
                srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT,
                dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT,
            )
            stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
            vk.vkCmdPipelineBarrier(commands, *stages, 0, 1, [visible], 0, None, 0, None)
            vk.vkEndCommandBuffer(commands)
            vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)
            vk.vkQueueWaitIdle(self._queue)
            return list(map(bytes, mapped))

    def _bind(self, stack: ExitStack, data: bytes, descriptors: Any, binding: int) -> Any:
        """Returns the new buffer's memory."""
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        buffer = self._create(stack, "Buffer", size=len(data), usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(self._device, buffer)
        kind = next(
            n
            for n in range(self._memory.memoryTypeCount)
            if needs.memoryTypeBits >> n & 1
            and self._memory.memoryTypes[n].propertyFlags & _MAPPABLE == _MAPPABLE
        )
        wanted = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(self._device, wanted, None)
        stack.callback(vk.vkFreeMemory, self._device, memory, None)
        vk.vkBindBufferMemory(self._device, buffer, memory, 0)
        mapped = vk.vkMapMemory(self._device, memory, 0, len(data), 0)
        mapped[:] = data
        write = vk.VkWriteDescriptorSet(
            dstSet=descriptors,
            dstBinding=binding,
            descriptorCount=1,
            descriptorType=_STORAGE,
            pBufferInfo=[vk.VkDescriptorBufferInfo(buffer, 0, len(data))],
        )
        vk.vkUpdateDescriptorSets(self._device, 1, [write], 0, None)
        return mapped
